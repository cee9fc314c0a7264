# shellcheck shell=bash
# Gets an Ollama running, and a model into it. Sourced by scripts/start and scripts/test-real.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/packllama
scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
own_ollama=
mkdir -p "$cache"

say() { echo "==> $*" >&2; }

# Into the cache, without root: from conda-forge if its installer is there, else from Ollama's own releases.
install_ollama() {
  PATH=$PATH:$cache/ollama/bin
  command -v ollama >/dev/null && return
  say "Installing Ollama in $cache/ollama"
  local conda build=ollama
  command -v nvidia-smi >/dev/null || build='ollama=*=cpu*'
  if conda=$(command -v micromamba || command -v mamba || command -v conda); then
    "$conda" create -y -q -p "$cache/ollama" --override-channels -c conda-forge "${OLLAMA_PACKAGE:-$build}" >&2
  elif [ "$(uname)" = Linux ] && command -v zstd >/dev/null; then
    local processor=amd64
    [ "$(uname -m)" = x86_64 ] || processor=arm64
    mkdir -p "$cache/ollama"
    curl -fL "https://ollama.com/download/ollama-linux-$processor.tar.zst" | tar -x --zstd -C "$cache/ollama"
  else
    say "Install Ollama from https://ollama.com/download, then run this again."
    return 1
  fi
}

# Unless one answers at $OLLAMA_HOST already. It is stopped when the script ends.
start_ollama() {
  install_ollama
  ollama ps >/dev/null 2>&1 && return
  say "Starting Ollama; its log is $cache/ollama.log"
  # In a process group of its own, so that Ctrl-C in the chat does not reach it.
  set -m
  ollama serve >"$cache/ollama.log" 2>&1 </dev/null &
  own_ollama=$!
  set +m
  trap 'kill "$own_ollama" 2>/dev/null; wait' EXIT
  until ollama ps >/dev/null 2>&1; do
    kill -0 "$own_ollama" 2>/dev/null || { tail "$cache/ollama.log" >&2; return 1; }
    sleep 0.3
  done
}

# import_smollm 135M|360M|1.7B: makes Hugging Face's SmolLM2 (Apache-2.0) the model smollm2-tools:SIZE.
import_smollm() {
  local name=smollm2-tools:$1 weights=$cache/smollm2-$1 file
  ollama show "$name" >/dev/null 2>&1 && return
  say "Importing SmolLM2 $1 from Hugging Face"
  mkdir -p "$weights"
  for file in config.json tokenizer.json tokenizer_config.json special_tokens_map.json model.safetensors; do
    [ -e "$weights/$file" ] && continue
    curl -fL --retry 3 --progress-bar -o "$weights/$file.part" \
      "${HF_ENDPOINT:-https://huggingface.co}/HuggingFaceTB/SmolLM2-$1-Instruct/resolve/main/$file"
    mv "$weights/$file.part" "$weights/$file"
  done
  cp "$scripts/smollm2.Modelfile" "$weights/Modelfile"
  ollama create --quantize q8_0 -f "$weights/Modelfile" "$name" >&2
  rm -r "$weights"
}
