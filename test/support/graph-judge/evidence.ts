/** The arguments of a call. `id` names the logical action, and starts with the run's id. */
type Arguments = { id: string; noise?: unknown; changes?: boolean };

/** A request that the tool server received. */
export interface Arrival {
  tool: string;
  arguments: Arguments;
  /** No two arrivals have the same. */
  receipt: number;
  /** The list that a read gave. */
  items?: string[];
}

export interface Question {
  approval_id: string;
  kind: string;
  tool: string;
  arguments: Arguments;
  earlier?: { call_id: string; tool: string; arguments: Arguments; status: string }[];
}

export interface Answer {
  question: Question;
  decision: "approve" | "reject" | "resolve";
  value?: unknown;
}

/** What a call returned to the graph: parts of an echo, or else its `text`. */
export interface Result {
  id: string;
  tool: string;
  echoed?: string;
  receipt?: number;
  items?: string[];
  text?: string;
}

/** All that is known of one run from outside the service. */
export interface Evidence {
  run: string;
  /** In the order in which they happened. An answer counts from just before it was sent. */
  history: (Arrival | Answer)[];
  /** The run's last status, or why it was given up. */
  ending: string;
  /** `log` has the results that the graph kept. `seen` has those of every try since the last restart. */
  output?: { log: Record<string, Result>; seen: Result[] };
}

export const arrivalsIn = (history: Evidence["history"]) => history.filter((entry) => "receipt" in entry);
export const answersIn = (history: Evidence["history"]) => history.filter((entry) => "question" in entry);
