#!/bin/bash
# usage: man_page.sh VERSION PROGRAM SUMMARY [COMMAND...]
# Prints a man page made of the program's --help and each command's, so it cannot fall behind.
set -euo pipefail

program=$2
name=${program##*/}

# The usage, then paragraphs, and indented lists of a term and its meaning.
# shellcheck disable=SC2016 # The backticks are text.
to_roff() {
  sed -E -e 's/\\/\\e/g; s/-/\\-/g; s/^[.'\'']/\\\&&/' \
    -e 's/`([^`]*)`/\\fB\1\\fR/g' \
    -e '1s/^[Uu]sage: (.*)/.B \1/' \
    -e 's/^$/.PP/' \
    -e 's/^ {3,}//' \
    -e 's/^  (([^ ]| [^ ])+)( {2,}|$)/.TP\n.B \1\n/' \
    -e 's/^\.TP\n\.B ([a-z]+) ([^\n]*)\n$/.TP\n.B \1\n\2/; s/\n$//'
}

echo ".TH ${name^^} 1 \"\" \"mvx ${1##* }\""
printf '.SH NAME\n%s \\- %s\n.SH DESCRIPTION\n' "$name" "$3"
"$program" --help | to_roff
for command in "${@:4}"; do
  echo ".SH ${command^^}"
  "$program" "$command" --help | to_roff
done
echo ".SH EXIT STATUS"
if [[ $name == mvx-c* ]]; then
  echo "GCC's, or 125 to 127 if GCC could not be run."
else
  echo "121 after a divergence, 122 if a leader has too few followers left, and 125 if mvx could not"
  echo "do its job."
fi
cat <<'END'
.SH SEE ALSO
.BR mvx\-leader (1),
.BR mvx\-follower (1),
.BR mvxctl (1),
.BR mvx\-cc (1),
and the manual in
.IR /usr/share/doc/mvx .
END
