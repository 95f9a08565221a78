# Types lines into an interactive shell, has it insert every completion, and prints what each line
# has become.
#
#   zsh complete.zsh bash|zsh SET_UP LINE...
zmodload zsh/zpty
export TERM=dumb INPUTRC=/dev/null HISTFILE=
if [[ $1 == bash ]]; then
  zpty shell bash --norc -i
  zpty -w shell "bind '\"\\C-t\": insert-completions'"
else
  zpty shell zsh -f -i
  zpty -w shell 'all() { _main_complete; compstate[insert]=all; }'
  zpty -w shell 'bindkey -e; zle -C all complete-word all; bindkey ^T all'
fi
zpty -w shell "$2"
# The terminal would take keys for itself between two lines, so each waits for its prompt.
zpty -w shell 'stackpoll() { echo "$*" >>completed; }; PS1=re"ady> "'
for line in "${@:3}" ''; do
  zpty -r shell screen '*ready> *'
  [[ -z $line ]] || zpty -w shell "stackpoll $line"$'\C-t'
done
zpty -d shell
print -r -- "$(<completed)"
rm completed
