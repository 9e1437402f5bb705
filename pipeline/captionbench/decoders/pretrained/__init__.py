"""The decoder `lora`: a vision-language model's own language model, tuned on its image tokens."""
