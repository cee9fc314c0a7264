# Add this file with a second -f to give Ollama the NVIDIA GPUs. It needs the NVIDIA Container Toolkit.
services:
  ollama:
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: all, capabilities: [gpu] }
