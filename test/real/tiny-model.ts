// A model of 250 kB with fixed weights, which real Ollama and llama.cpp can run. It calls the calculator, and gives
// its answer once it has seen a tool's result. It exercises a server's template, parser, stream and window, and has no
// judgement at all.

export const EXPRESSION = "8113-423+7*755";
export const ANSWER = "The answer is 12975.";
/** What it says where it is held to JSON, and so cannot call. */
const JSON_ANSWER = '{"answer": 42}';
const CALL = `<tool_call>\n{"name": "calculator", "arguments": {"expression": "${EXPRESSION}"}}\n</tool_call>`;
const RESULT_MARK = "<tool_response>";
const END = "<|im_end|>";

const WIDTH = 64;
const ALIGNMENT = 32;
const GGUF_VERSION = 3;
const VALUE_TYPE = { uint32: 4, int32: 5, float32: 6, bool: 7, string: 8, array: 9 };
const TOKEN_TYPE = { normal: 1, unknown: 2, control: 3, userDefined: 4, byte: 6 };

const TOOLS_INTRODUCTION =
  '\nTo call a function, write <tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>\n';

/** ChatML with Hermes tool calls, as Qwen has it. */
const JINJA_TEMPLATE = `{%- if tools %}{{- '<|im_start|>system\\n<tools>' }}{%- for tool in tools %}{{- '\\n' + (tool | tojson) }}{%- endfor %}
{{- '\\n</tools>' + ${JSON.stringify(TOOLS_INTRODUCTION)} + '<|im_end|>\\n' }}{%- endif %}
{%- for message in messages %}
{%- if message.role == 'tool' %}{{- '<|im_start|>user\\n<tool_response>\\n' + message.content + '\\n</tool_response>' }}
{%- else %}{{- '<|im_start|>' + message.role + '\\n' + (message.content or '') }}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' + (call.function.arguments | tojson) + '}\\n</tool_call>' }}
{%- endfor %}{%- endif %}{{- '<|im_end|>\\n' }}{%- endfor %}
{%- if add_generation_prompt %}{{- '<|im_start|>assistant\\n' }}{%- endif %}`;

export const OLLAMA_TEMPLATE = `{{- if .Tools }}<|im_start|>system
<tools>{{ range .Tools }}
{{ .Function }}{{ end }}
</tools>${TOOLS_INTRODUCTION}<|im_end|>
{{ end }}{{- range .Messages }}{{ if eq .Role "tool" }}<|im_start|>user
<tool_response>
{{ .Content }}
</tool_response>{{ else }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
`;

const hex = (byte: number) => byte.toString(16).toUpperCase().padStart(2, "0");
const TOKENS: [text: string, type: number][] = [
  ["<unk>", TOKEN_TYPE.unknown],
  ["<s>", TOKEN_TYPE.control],
  [END, TOKEN_TYPE.control],
  ...Array.from({ length: 256 }, (_, byte): [string, number] => [`<0x${hex(byte)}>`, TOKEN_TYPE.byte]),
  ["▁", TOKEN_TYPE.normal],
  ["<|im_start|>", TOKEN_TYPE.control],
  ...[RESULT_MARK, CALL, ANSWER, JSON_ANSWER].map((text): [string, number] => [text, TOKEN_TYPE.userDefined]),
];
const idOf = (text: string) => TOKENS.findIndex(([token]) => token === text);

const uint32 = (value: number) => Buffer.from(Uint32Array.of(value).buffer);
const uint64 = (value: number) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const float32 = (value: number) => Buffer.from(Float32Array.of(value).buffer);
const text = (value: string) => Buffer.concat([uint64(Buffer.byteLength(value)), Buffer.from(value)]);
const typed = (type: number, ...value: Buffer[]) => Buffer.concat([uint32(type), ...value]);
const list = (type: number, items: Buffer[]) => typed(VALUE_TYPE.array, uint32(type), uint64(items.length), ...items);
const count = (value: number) => typed(VALUE_TYPE.uint32, uint32(value));
const aligned = (bytes: Buffer) => Buffer.concat([bytes], Math.ceil(bytes.length / ALIGNMENT) * ALIGNMENT);

const METADATA = {
  "general.architecture": typed(VALUE_TYPE.string, text("llama")),
  "general.file_type": count(0),
  "llama.context_length": count(32_768),
  "llama.embedding_length": count(WIDTH),
  "llama.feed_forward_length": count(WIDTH),
  "llama.block_count": count(1),
  "llama.attention.head_count": count(1),
  "llama.attention.head_count_kv": count(1),
  "llama.attention.layer_norm_rms_epsilon": typed(VALUE_TYPE.float32, float32(1e-5)),
  "tokenizer.ggml.model": typed(VALUE_TYPE.string, text("llama")),
  "tokenizer.ggml.tokens": list(
    VALUE_TYPE.string,
    TOKENS.map(([token]) => text(token)),
  ),
  "tokenizer.ggml.scores": list(
    VALUE_TYPE.float32,
    TOKENS.map(() => float32(0)),
  ),
  "tokenizer.ggml.token_type": list(
    VALUE_TYPE.int32,
    TOKENS.map(([, type]) => uint32(type)),
  ),
  "tokenizer.ggml.bos_token_id": count(idOf("<s>")),
  "tokenizer.ggml.eos_token_id": count(idOf(END)),
  "tokenizer.ggml.add_space_prefix": typed(VALUE_TYPE.bool, Buffer.of(0)),
  "tokenizer.chat_template": typed(VALUE_TYPE.string, text(JINJA_TEMPLATE)),
};

type Weight = [row: number, column: number, value: number];

function matrix(rows: number, weights: Weight[] = []) {
  const values = new Float32Array(rows * WIDTH);
  for (const [row, column, value] of weights) values[row * WIDTH + column] = value;
  return { shape: [WIDTH, rows], values };
}

const ones = { shape: [WIDTH], values: new Float32Array(WIDTH).fill(1) };
/** The dimensions: an ordinary token, the mark of a result, something the model said, and "a result has been seen". */
const [ORDINARY, RESULT, SAID, HAS_RESULT] = [0, 1, 2, 3];
const dimensionOf = (token: string) =>
  token === RESULT_MARK ? RESULT : [CALL, ANSWER, JSON_ANSWER].includes(token) ? SAID : ORDINARY;

// With no query and no key, attention averages the prompt, and so carries the mark of a result to the last token.
const TENSORS = {
  token_embd: matrix(
    TOKENS.length,
    TOKENS.map(([token], id): Weight => [id, dimensionOf(token), 1]),
  ),
  "blk.0.attn_norm": ones,
  "blk.0.attn_q": matrix(WIDTH),
  "blk.0.attn_k": matrix(WIDTH),
  "blk.0.attn_v": matrix(WIDTH, [[HAS_RESULT, RESULT, 1]]),
  "blk.0.attn_output": matrix(WIDTH, [[HAS_RESULT, HAS_RESULT, 1000]]),
  "blk.0.ffn_norm": ones,
  "blk.0.ffn_gate": matrix(WIDTH),
  "blk.0.ffn_up": matrix(WIDTH),
  "blk.0.ffn_down": matrix(WIDTH),
  output_norm: ones,
  output: matrix(TOKENS.length, [
    [idOf(CALL), ORDINARY, 10],
    [idOf(JSON_ANSWER), ORDINARY, 5],
    [idOf(ANSWER), HAS_RESULT, 100],
    [idOf(END), SAID, 20_000],
  ]),
};

/** The model as a GGUF file. */
export function tinyModel(): Buffer {
  const [metadata, tensors] = [Object.entries(METADATA), Object.entries(TENSORS)];
  const head = [Buffer.from("GGUF"), uint32(GGUF_VERSION), uint64(tensors.length), uint64(metadata.length)];
  for (const [key, value] of metadata) head.push(text(key), value);
  const data: Buffer[] = [];
  for (const [name, { shape, values }] of tensors) {
    const offset = data.reduce((sum, { length }) => sum + length, 0);
    head.push(text(`${name}.weight`), uint32(shape.length), ...shape.map(uint64), uint32(0), uint64(offset));
    data.push(aligned(Buffer.from(values.buffer)));
  }
  return Buffer.concat([aligned(Buffer.concat(head)), ...data]);
}
