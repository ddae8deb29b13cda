# awk -f examples.awk EXAMPLES PAGE  Prints a page of the reference with its examples in place.
#
# In EXAMPLES, each "## " heading lists headers or names, separated by commas. What follows it is copied to the end of the
# introduction of each such header, and of the entry of each such name. Every header needs an example, of its own or
# under one of its names. So does every class in nn/, as those are the layers.

function complain(message) {
  print ARGV[1] ": " message > "/dev/stderr"
  failed = 1
}

function end_entry() {
  if (entry in example) {
    # Links in an example start from its own folder, which is one below the page's.
    text = example[entry]
    gsub(/\]\(\.\.\//, "](", text)
    print "\n**Example.**" (text ~ /^\n```/ ? "\n" text : " " substr(text, 2))
    placed[entry] = header_has_example = 1
  } else if (is_layer) {
    complain("the layer " entry " has no example. Add one under \"## " entry "\".")
  }
  is_layer = 0
}

function end_header() {
  if (header != "" && !header_has_example) complain(header " has no example. Add one under \"## " header "\".")
  header_has_example = 0
}

FNR == NR && /^## / {
  count = split(substr($0, 4), keys, /, /)
  for (i = 1; i <= count; ++i) {
    if (keys[i] in example) complain(keys[i] " has two examples.")
    example[keys[i]] = ""
  }
  next
}
FNR == NR {
  for (i = 1; i <= count; ++i) example[keys[i]] = example[keys[i]] $0 "\n"
  next
}

/^###? / { end_entry(); entry = $2 }
/^## / { end_header(); header = $2 }
header ~ /^nn\// && $0 ~ "(^|> )class " entry "( |$)" { is_layer = 1 }
{ print }

END {
  end_entry()
  end_header()
  for (key in example) {
    if (!(key in placed)) complain("the reference has no header or name " key ".")
    if (example[key] !~ /```cpp/) complain("the example of " key " has no code.")
  }
  exit failed
}
