import type { Json } from "../contract/json.ts";
import { keyOf, MAX_VOUCHED, type Vouch } from "../policy/provenance.ts";
import { TrustedText } from "../policy/stands-in.ts";

/** What one run's log says can be trusted, and what the run has read that cannot. */
export class Trust {
  /** An untrusted result or input has been read. */
  isTainted = false;
  /** A memory that a tainted run wrote has been read. That counts only for tools with `authority`. */
  isTaintedByMemory = false;
  hasReadConfidential = false;
  readonly inputs: Json[] = [];
  readonly #vouched = new Map<string, Vouch>();
  #texts: TrustedText[] | undefined;

  get vouches(): Vouch[] {
    return [...this.#vouched.values()];
  }

  get room(): number {
    return MAX_VOUCHED - this.#vouched.size;
  }

  add(vouches: readonly Vouch[] = []): void {
    for (const vouch of vouches) if (this.room > 0) this.#vouched.set(JSON.stringify(vouch), vouch);
  }

  has(vouch: Vouch): boolean {
    return this.#vouched.has(JSON.stringify(vouch));
  }

  isVouched(kind: string, value: Json): boolean {
    this.#texts ??= this.inputs.map((input) => new TrustedText(input));
    return this.has([kind, keyOf(value)]) || this.#texts.some((text) => text.holds(value));
  }
}
