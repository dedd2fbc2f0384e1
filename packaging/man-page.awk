# Turns the help of a program into roff. A line "@ TITLE" starts that of a command.
function escape(text) {
  gsub(/\\/, "\\\\e", text)
  gsub(/-/, "\\-", text)
  gsub(/'/, "\\(aq", text)
  gsub(/`/, "\\(ga", text)
  sub(/ +$/, "", text)
  return "\\&" text
}

# Starts a paragraph of prose, an example or a row, unless one of that kind is open.
function enter(kind) {
  if (kind == open && kind != "row") return
  if (open == "example") print ".EE"
  if (kind == "row") print ".TP"
  else if (kind != "" && !after_heading) print ".PP"
  if (kind == "example") print ".EX"
  if (kind != "") after_heading = 0
  open = kind
}

function heading(macro, title) {
  enter("")
  print macro " \"" title "\""
  after_heading = 1
}

# The options that every command takes are listed once.
function row(term, text) {
  skipping = in_command && ((term in common) || term ~ /--help/)
  if (skipping) return
  if (!in_command) common[term] = 1
  sub(/ \[ /, ", ", term)
  if (term ~ /^-., /) sub(/ \]/, "", term)
  enter("row")
  print "\\fB" escape(term) "\\fR"
  if (text != "") print escape(text)
}

{ lines[NR] = $0 }

END {
  heading(".SH", "SYNOPSIS")
  for (n = 1; n <= NR; n++) {
    line = bare = lines[n]
    sub(/^ +/, "", bare)
    if (line ~ /^@ /) {
      if (!in_command++) heading(".SH", "COMMANDS")
      heading(".SS", substr(line, 3))
      skipping = 0
    } else if (line ~ /^[Uu]sage:/ || (open == "usage" && line ~ /^ /)) {
      sub(/^[Uu]sage: */, "", bare)
      sub(/:$/, "", bare)
      if (open == "usage") print ".br"
      enter("usage")
      print "\\fB" escape(bare) "\\fR"
      if (lines[n + 1] ~ /^  -/) enter("")
    } else if (bare == "" || line == "Commands:" || line == "Options:") {
      enter("")
      if (!in_command && !described++) heading(".SH", "DESCRIPTION")
      if (!in_command && line == "Options:") heading(".SH", "OPTIONS")
      skipping = 0
    } else if (line ~ /^        / && (open == "row" || skipping)) {
      if (!skipping) print escape(bare)
    } else if (line ~ /^ / && bare !~ /^weir[-a-z]* / && match(bare, /  +[^ ]/)) {
      row(substr(bare, 1, RSTART - 1), substr(bare, RSTART + RLENGTH - 1))
    } else if (line ~ /^  -/ || (line ~ /^ / && lines[n + 1] ~ /^        /)) {
      row(bare, "")
    } else if (line ~ /^ /) {
      enter("example")
      print escape(line)
    } else {
      if (!in_command && sub(/^Exit status: /, "", line)) heading(".SH", "EXIT STATUS")
      enter("prose")
      print escape(line)
    }
  }
  enter("")
}
