# DISCORD_TOKEN=... docker compose -f deploy/compose.yaml up -d
# docs/deployment.md says how to use a GPU, or the host's own Ollama.
name: packllama

services:
  packllama:
    build: ..
    restart: unless-stopped
    environment:
      DISCORD_TOKEN: ${DISCORD_TOKEN:?put the bot's token in DISCORD_TOKEN}
      OLLAMA_HOST: ${PACKLLAMA_OLLAMA:-ollama:11434}
      TZ: ${TZ:-UTC}
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes:
      - data:/data
      - ./config:/etc/packllama:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 20s

  ollama:
    image: ollama/ollama
    restart: unless-stopped
    volumes: ["models:/root/.ollama"]

volumes:
  data:
  models:
