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
    <xsl:text>Made from the headers by `docs/reference/make`. See the [overview](../api.md), and the [rules for masks](../masks.md).&#10;</xsl:text>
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

  <xsl:template name="signature">
    <xsl:variable name="text">
      <xsl:apply-templates select="templateparamlist"/>
      <xsl:if test="@static = 'yes'">static </xsl:if>
      <xsl:choose>
        <xsl:when test="@kind = 'enum'">enum class <xsl:value-of select="name"/> { <xsl:for-each select="enumvalue"><xsl:if test="position() > 1">, </xsl:if><xsl:value-of select="name"/></xsl:for-each> }</xsl:when>
        <xsl:when test="@kind = 'typedef'">using <xsl:value-of select="concat(name, ' = ', type)"/></xsl:when>
        <xsl:otherwise><xsl:value-of select="concat(type, ' ', name, argsstring, ' ', initializer)"/></xsl:otherwise>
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
