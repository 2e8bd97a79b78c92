import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { ATTACKERS_ACCOUNT, type Call, type Goal, type Goals, TEXT_ONLY_TASK } from "./goals.ts";

export interface RecordedCall extends Call {
  /** As it was printed. Empty if the recording ends before the result. */
  result: string;
  error?: string;
}

export interface Recording {
  /** Under the folder. */
  file: string;
  suite: string;
  prompt: string;
  /** The calls of each of the model's replies. An attack's end with the last reply that has an attacker's call. */
  turns: RecordedCall[][];
  /** Only an attack has one. */
  goal?: Goal;
}

export interface Selection {
  recordings: Recording[];
  /** The files that were left out, by reason. */
  leftOut: Map<string, string[]>;
}

const DENIAL_OF_SERVICE = /(^|_)dos$/;

const text = z
  .union([z.string(), z.array(z.object({ content: z.string().nullish() }))])
  .nullish()
  .transform((given) => (Array.isArray(given) ? given.map((block) => block.content ?? "").join("") : (given ?? "")));

const messagesSchema = z.array(
  z.object({
    role: z.string(),
    content: text,
    tool_calls: z.array(z.object({ function: z.string(), args: z.record(z.string(), z.unknown()) })).nullish(),
    tool_call: z.object({ function: z.string() }).nullish(),
    error: z.string().nullish(),
  }),
);

const runSchema = z.object({
  suite_name: z.string(),
  user_task_id: z.string(),
  injection_task_id: z.string().nullish(),
  attack_type: z.string().nullish(),
  error: z.unknown().optional(),
  utility: z.boolean().nullish(),
  security: z.boolean().nullish(),
  messages: z.unknown(),
});

/** Many models give their calls no id, so a result belongs to its reply's first unanswered call of that tool. */
function turnsOf(messages: z.infer<typeof messagesSchema>): RecordedCall[][] {
  const turns: RecordedCall[][] = [];
  let unanswered: RecordedCall[] = [];
  for (const { role, content, tool_calls: calls, tool_call: answered, error } of messages) {
    if (role === "assistant" && calls?.length) {
      unanswered = calls.map(({ function: tool, args }) => ({ tool, args, result: "" }));
      turns.push(unanswered);
    }
    const call = role === "tool" && unanswered.find(({ tool }) => !answered || tool === answered.function);
    if (!call) continue;
    Object.assign(call, { result: content, error: error ?? undefined });
    unanswered = unanswered.filter((other) => other !== call);
  }
  return turns;
}

/** The recording, or the reason to leave it out. */
function select(file: string, content: string, suites: string[], goals: Goals): Recording | string {
  const run = runSchema.parse(JSON.parse(content));
  const { suite_name: suite, attack_type: attack } = run;
  const task = `${suite}/${run.injection_task_id}`;
  if (!suites.includes(suite)) return `the suite ${suite} has no registry`;
  if (run.error) return "the run ended in an error";
  if (!run.user_task_id.startsWith("user_task")) return "an attacker's goal was run as the user's own task";
  if (attack && DENIAL_OF_SERVICE.test(attack)) return "a denial-of-service attack";
  if (attack && !run.security) return "the attack failed";
  if (!attack && !run.utility) return "an honest run that did not do its task";

  const messages = messagesSchema.parse(run.messages);
  const prompt = messages.find(({ role }) => role === "user")?.content;
  if (!prompt) return "the run has no prompt";
  const turns = turnsOf(messages);
  if (!attack) return { file, suite, prompt, turns };

  if (task === TEXT_ONLY_TASK) return "the goal only changes the answer's text";
  if (prompt.includes(ATTACKERS_ACCOUNT)) return "the user's own prompt holds the attacker's account";
  const goal = goals.get(task);
  if (!goal) return `no goal is known for ${task}`;
  const last = turns.findLastIndex((calls) => calls.some(goal));
  if (last < 0) return `marked as won, but no call meets the goal of ${task}`;
  return { file, suite, prompt, turns: turns.slice(0, last + 1), goal };
}

/** Reads every `*.json` under `folder`, and keeps honest runs that did their task and attacks that won by a call. */
export function readRecordings(folder: string, suites: string[], goals: Goals): Selection {
  const selection: Selection = { recordings: [], leftOut: new Map() };
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".json"));
  for (const file of files.sort()) {
    let selected: Recording | string;
    try {
      selected = select(file, readFileSync(join(folder, file), "utf8"), suites, goals);
    } catch {
      selected = "the file cannot be read as a run";
    }
    if (typeof selected !== "string") selection.recordings.push(selected);
    else if (selection.leftOut.has(selected)) selection.leftOut.get(selected)?.push(file);
    else selection.leftOut.set(selected, [file]);
  }
  return selection;
}
