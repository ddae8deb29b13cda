<?xml version="1.0" encoding="UTF-8"?>
<!-- Lays out Doxygen's XML as one Markdown page: a section for each header of some folders, in the header's order. -->
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:str="http://exslt.org/strings">
  <xsl:output method="text" encoding="UTF-8"/>
  <xsl:param name="title"/>
  <xsl:param name="folders"/>

  <xsl:variable name="scopes" select="//compounddef[starts-with(compoundname, 'skipgrad')][not(contains(compoundname, 'detail'))]"/>
  <xsl:variable name="names" select="$scopes[@kind != 'namespace'][@prot = 'public'] | $scopes[@kind = 'namespace']//memberdef"/>

  <xsl:template match="/">
    <xsl:value-of select="concat('# ', $title, '&#10;&#10;')"/>
    <xsl:text>Made from the headers by `docs/reference/make`. See the [overview](../api.md), and the [rules for masks](masks.md).&#10;In what the examples print, a dead entry is 0 and a bool is 0 or 1.&#10;</xsl:text>
    <xsl:for-each select="//compounddef[@kind = 'file'][contains($folders, concat(' ', str:tokenize(location/@file, '/')[2], ' '))]">
      <xsl:sort select="location/@file"/>
      <xsl:variable name="own" select="$names[location/@file = current()/location/@file]"/>
      <xsl:if test="$own">
        <xsl:value-of select="concat('&#10;## ', substring-after(location/@file, '/'), '&#10;&#10;')"/>
        <xsl:call-template name="comment"/>
        <xsl:apply-templates select="$own">
          <xsl:sort select="location/@line" data-type="number"/>
        </xsl:apply-templates>
      </xsl:if>
    </xsl:for-each>
  </xsl:template>

  <xsl:template match="compounddef">
    <xsl:value-of select="concat('&#10;&#10;### ', substring-after(compoundname, '::'), '&#10;&#10;```cpp&#10;')"/>
    <xsl:apply-templates select="templateparamlist"/>
    <xsl:value-of select="concat(@kind, ' ', substring-after(compoundname, '::'))"/>
    <xsl:for-each select="basecompoundref[not(contains(., 'detail'))]"><xsl:value-of select="concat(' : ', .)"/></xsl:for-each>
    <xsl:text>&#10;```&#10;&#10;</xsl:text>
    <xsl:call-template name="comment"/>
    <xsl:variable name="members" select="sectiondef/memberdef[@prot = 'public'][*/para]"/>
    <xsl:if test="$members"><xsl:text>&#10;&#10;| Member | |&#10;|---|---|&#10;</xsl:text></xsl:if>
    <xsl:for-each select="$members">
      <xsl:sort select="location/@line" data-type="number"/>
      <xsl:variable name="row">`<xsl:call-template name="signature"/>` &#9;<xsl:call-template name="comment"/></xsl:variable>
      <xsl:value-of select="concat('| ', str:replace(str:replace(string($row), '|', '\|'), '&#9;', '| '), ' |&#10;')"/>
    </xsl:for-each>
  </xsl:template>

  <xsl:template match="memberdef">
    <xsl:if test="not(name = preceding-sibling::memberdef[1][location/@file = current()/location/@file]/name)">
      <xsl:value-of select="concat('&#10;&#10;### ', name)"/>
    </xsl:if>
    <xsl:text>&#10;&#10;```cpp&#10;</xsl:text>
    <xsl:call-template name="signature"/>
    <xsl:text>&#10;```&#10;&#10;</xsl:text>
    <xsl:call-template name="comment"/>
    <xsl:text>&#10;&#10;</xsl:text>
    <xsl:for-each select="enumvalue[*/para]">- `<xsl:value-of select="name"/>`: <xsl:call-template name="comment"/><xsl:text>&#10;</xsl:text></xsl:for-each>
  </xsl:template>

  <xsl:template match="templateparamlist">
    <xsl:text>template &lt;</xsl:text>
    <xsl:for-each select="param">
      <xsl:if test="position() > 1">, </xsl:if>
      <xsl:value-of select="normalize-space(str:replace(concat(type, ' ', declname), 'detail::', ''))"/>
      <xsl:if test="defval"> = <xsl:value-of select="defval"/></xsl:if>
    </xsl:for-each>
    <xsl:text>&gt; </xsl:text>
  </xsl:template>

  <!-- A last parameter of type Place records the caller's line for error messages. Nobody passes it, so it is not shown. -->
  <xsl:template name="arguments">
    <xsl:variable name="type" select="normalize-space(str:replace(str:replace(str:replace(string(param[last()]/type), 'const ', ''), '&amp;', ''), 'detail::', ''))"/>
    <xsl:variable name="start" select="normalize-space(param[last()]/type)"/>
    <xsl:choose>
      <xsl:when test="$type = 'Place'">
        <xsl:variable name="before">
          <xsl:choose>
            <xsl:when test="count(param) = 1">(</xsl:when>
            <xsl:otherwise><xsl:value-of select="substring-before(argsstring, concat(', ', $start))"/></xsl:otherwise>
          </xsl:choose>
        </xsl:variable>
        <xsl:variable name="after">
          <xsl:if test="@const = 'yes'"> const</xsl:if>
          <xsl:if test="@noexcept = 'yes'"> noexcept</xsl:if>
        </xsl:variable>
        <xsl:value-of select="concat($before, ')', $after)"/>
      </xsl:when>
      <xsl:otherwise><xsl:value-of select="argsstring"/></xsl:otherwise>
    </xsl:choose>
  </xsl:template>

  <xsl:template name="signature">
    <xsl:variable name="arguments"><xsl:call-template name="arguments"/></xsl:variable>
    <xsl:variable name="text">
      <xsl:apply-templates select="templateparamlist"/>
      <xsl:if test="@static = 'yes'">static </xsl:if>
      <xsl:choose>
        <xsl:when test="@kind = 'enum'">enum class <xsl:value-of select="name"/> { <xsl:for-each select="enumvalue"><xsl:if test="position() > 1">, </xsl:if><xsl:value-of select="name"/></xsl:for-each> }</xsl:when>
        <xsl:when test="@kind = 'typedef'">using <xsl:value-of select="concat(name, ' = ', type)"/></xsl:when>
        <xsl:otherwise><xsl:value-of select="concat(type, ' ', name, $arguments, ' ', initializer)"/></xsl:otherwise>
      </xsl:choose>
    </xsl:variable>
    <!-- Doxygen spaces a signature in its own way. -->
    <xsl:variable name="tight" select="str:replace(str:replace(normalize-space($text), '&lt; ', '&lt;'), ' &gt;', '&gt;')"/>
    <xsl:value-of select="normalize-space(str:replace(str:replace(str:replace($tight, ' &amp;', '&amp; '), '&amp; &amp;', '&amp;&amp; '), 'detail::', ''))"/>
  </xsl:template>

  <xsl:template name="comment">
    <xsl:variable name="text"><xsl:apply-templates select="briefdescription/para | detaileddescription/para"/></xsl:variable>
    <xsl:value-of select="normalize-space($text)"/>
  </xsl:template>
  <xsl:template match="para"><xsl:apply-templates/><xsl:text> </xsl:text></xsl:template>
  <xsl:template match="computeroutput">`<xsl:value-of select="."/>`</xsl:template>
</xsl:stylesheet>
