"""All contact with ComfyUI's internals: its VAEs, upscalers, samplers, memory manager and folders."""
