const TAG_NAMES = ["think", "thinking", "thought", "reasoning"];
const CLOSING_TAGS = new Map([
  ...TAG_NAMES.map((name): [string, string] => [`<${name}>`, `</${name}>`]),
  ["[THINK]", "[/THINK]"],
]);
const TAGS = [...CLOSING_TAGS].flat();
const ANY_TAG = new RegExp(TAGS.map((tag) => tag.replace(/[[\]]/g, "\\$&")).join("|"));
const LONGEST_TAG = Math.max(...TAGS.map((tag) => tag.length));

export interface AnswerListener {
  onText(text: string): void;
  /** What was passed to `onText` so far has turned out to be reasoning. */
  onRestart(): void;
}

/**
 * Parts a model's text into reasoning and answer, the same way however it is cut into pieces. Reasoning is a tagged
 * block ahead of the answer, or all that precedes a closing tag whose opening the chat template supplied. A tag further
 * into an answer is the answer's own text.
 */
export class ReasoningSplitter {
  answer = "";
  reasoning = "";
  readonly #listener: AnswerListener | undefined;
  #state: "start" | "reasoning" | "maybe answer" | "answer" = "start";
  #pending = "";
  #leadingSpace = "";
  #closingTag = "";
  #hasSeenTag = false;

  constructor(listener?: AnswerListener) {
    this.#listener = listener;
  }

  push(text: string): void {
    this.#pending += text;
    while (this.#pending && this.#advance());
  }

  end(): void {
    const rest = this.#take(this.#pending.length);
    if (this.#state === "reasoning") this.reasoning += rest;
    else this.#emit(rest);
  }

  /** False when it needs more text. */
  #advance(): boolean {
    if (this.#state === "start") return this.#readStart();
    if (this.#state === "reasoning") return this.#readReasoning();
    if (this.#state === "maybe answer") return this.#readMaybeAnswer();
    this.#emit(this.#take(this.#pending.length));
    return false;
  }

  #readStart(): boolean {
    this.#leadingSpace += this.#take(this.#pending.length - this.#pending.trimStart().length);
    const tag = TAGS.find((candidate) => this.#pending.startsWith(candidate));
    if (tag) {
      this.#take(tag.length);
      this.#hasSeenTag = true;
      this.#closingTag = CLOSING_TAGS.get(tag) ?? "";
      if (this.#closingTag) this.#state = "reasoning";
      return true;
    }
    if (TAGS.some((candidate) => candidate.startsWith(this.#pending))) return false;
    if (!this.#hasSeenTag) this.#emit(this.#leadingSpace);
    this.#state = this.#hasSeenTag ? "answer" : "maybe answer";
    return true;
  }

  #readReasoning(): boolean {
    const index = this.#pending.indexOf(this.#closingTag);
    this.reasoning += this.#take(index < 0 ? lengthBeforePartialTag(this.#pending) : index);
    if (index >= 0) this.#state = "start";
    return index >= 0;
  }

  #readMaybeAnswer(): boolean {
    const found = ANY_TAG.exec(this.#pending);
    if (!found) {
      this.#emit(this.#take(lengthBeforePartialTag(this.#pending)));
      return false;
    }
    const before = this.answer + this.#pending.slice(0, found.index);
    if (CLOSING_TAGS.has(found[0]) || endsInsideQuotation(before)) {
      this.#state = "answer";
      return true;
    }
    if (this.answer) this.#listener?.onRestart();
    this.#take(found.index);
    this.answer = "";
    this.reasoning = before;
    this.#state = "start";
    return true;
  }

  #take(length: number): string {
    const taken = this.#pending.slice(0, length);
    this.#pending = this.#pending.slice(length);
    return taken;
  }

  #emit(text: string): void {
    if (!text) return;
    this.answer += text;
    this.#listener?.onText(text);
  }
}

function lengthBeforePartialTag(text: string): number {
  for (let index = Math.max(0, text.length - LONGEST_TAG); index < text.length; index++) {
    const mayOpenTag = text[index] === "<" || text[index] === "[";
    if (mayOpenTag && TAGS.some((tag) => tag.startsWith(text.slice(index)))) return index;
  }
  return text.length;
}

/** Within a code span or a string of a JSON answer, a closing tag is being talked about. */
function endsInsideQuotation(text: string): boolean {
  if (text.endsWith("`") && !text.endsWith("```")) return true;
  if (!/^\s*([{["]|```)/.test(text)) return false;
  return text.replace(/\\.|[^"\\]+/gs, "").length % 2 === 1;
}
