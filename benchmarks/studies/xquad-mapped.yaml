# Another model's cache on XQuAD. `--set sender.model=...` chooses the sender.
model: HuggingFaceTB/SmolLM2-360M-Instruct
sender: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
link: datacentre
task: {file: xquad.en.json}
calibration: squad.calibration.json
fidelity: true
answer_tokens: 16
methods: [text, sender_alone, linear_map: {fit_tokens: 8192}, distilled_map]
