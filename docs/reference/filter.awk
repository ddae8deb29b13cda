# A header's opening comment introduces its section. A member that is defaulted or deleted needs no comment.
FNR == 1 { $0 = "/// @file"; opening = 1 }
FNR == 2 { $0 = "///" }
FNR > 2 && opening { opening = sub(/^\/\//, "///") }
/= (default|delete);/ && previous !~ /^ *\/\/\// { $0 = "" }
{ print; previous = $0 }
