# Another model's cache on XQuAD. `--set sender.model=...` chooses the sender.
model: HuggingFaceTB/SmolLM2-360M-Instruct
sender: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
link: {bandwidth: 100 Mbit/s, rtt: 10 ms}
task: {file: xquad.en.json, documents: 6}
calibration: squad.calibration.json
fidelity: true
answer_tokens: 16
methods: [text, sender_alone, linear_map: {fit_tokens: 8192}, distilled_map]
