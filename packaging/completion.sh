# shellcheck shell=bash
# Bash completion for rowfold.

# Prints the dataset names in the configuration file $1, or in the default file if $1 is empty.
_rowfold_list_datasets() {
  local file=${1/#\~\//$HOME/}
  [[ $file ]] || { [[ -e rowfold.yaml ]] && file=rowfold.yaml; } || file=/etc/rowfold/rowfold.yaml
  [[ -f $file && -r $file ]] || return 0
  awk '
    /^[ \t\r]*(#|$)/ { next }
    /^[^ ]/ { in_datasets = /^(\357\273\277)?datasets:/; next }
    in_datasets {
      match($0, /^ +/)
      if (!indent) indent = RLENGTH
      if (RLENGTH == indent && sub(/:.*/, "")) { gsub(/[ "\047]/, ""); print }
    }' <"$file"
}

# Appends each argument that starts with $current to COMPREPLY. Unlike compgen -W, performs no expansion.
_rowfold_add_matches() {
  local word
  for word in "$@"; do
    if [[ $word == "$current"* ]]; then COMPREPLY+=("$word"); fi
  done
}

# Appends the completions for the value placeholder $1, such as FILE or start|end|RUN_DIR.
_rowfold_complete_value() {
  local choice choices
  IFS='|' read -ra choices <<<"$1"
  for choice in "${choices[@]}"; do
    case $choice in
      *FILE* | PATH) mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -f -- "$current") ;;
      *DIR*) mapfile -t -O ${#COMPREPLY[@]} COMPREPLY < <(compgen -d -- "$current") ;;
      [[:lower:]]*) _rowfold_add_matches "$choice" ;;
    esac
  done
  [[ $1 != *FILE* && $1 != PATH && $1 != *DIR* ]] || compopt -o filenames 2>/dev/null
}

_rowfold() {
  local -A options_by_command usage_by_command
  # generated: completion
  # end generated

  local current=${COMP_WORDS[COMP_CWORD]} command='' config='' pending_option='' argument_count=0
  local word words known_options
  [[ $current != = ]] || current=
  COMPREPLY=()
  known_options=" ${options_by_command[common]}"
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ $word == = ]]; then
      continue
    elif [[ $pending_option ]]; then
      [[ $pending_option != -c && $pending_option != --config ]] || config=$word
      pending_option=
    elif [[ $word == -* ]]; then
      [[ $known_options != *" $word="* ]] || pending_option=$word
    elif [[ $command ]]; then
      ((++argument_count))
    elif [[ $word ]]; then
      command=$word
      known_options+=${options_by_command[$command]-}
    fi
  done

  if [[ $pending_option ]]; then
    word=${known_options#*" $pending_option="}
    _rowfold_complete_value "${word%% *}"
  elif [[ $current == -* ]]; then
    read -ra words <<<"$known_options --help"
    [[ $command ]] || words+=(--version)
    _rowfold_add_matches "${words[@]%%=*}"
  elif [[ ! $command ]]; then
    _rowfold_add_matches "${!usage_by_command[@]}"
  else
    word=${usage_by_command[$command]-}
    if [[ $word == *DATASET...* || ($word == *DATASET* && $argument_count == 0) ]]; then
      mapfile -t words < <(_rowfold_list_datasets "$config")
      _rowfold_add_matches "${words[@]}"
    elif [[ $word == RUN_DIR* && $argument_count == 0 ]]; then
      _rowfold_complete_value RUN_DIR
    fi
  fi
  return 0
}

complete -F _rowfold rowfold
