import { randomUUID } from "node:crypto";
import { messageOf, Refusal } from "../../contract/errors.ts";
import type { Invocation } from "../../contract/invocation.ts";
import { pathText } from "../../contract/wording.ts";
import { readAttachmentFile } from "../../runs/attachment-file.ts";
import type { Stage } from "../stage.ts";
import { type Mismatch, unmetExpectations } from "./compare.ts";
import type { LocatedCase } from "./load.ts";
import { CaseScript } from "./script.ts";

export interface CaseResult {
  name: string;
  agent_id: string;
  at: string;
  passed: boolean;
  faults: { at: string; message: string }[];
}

async function mismatchesOf(stage: Stage, testCase: LocatedCase): Promise<Mismatch[]> {
  const {
    name,
    at,
    model_replies,
    tool_replies,
    policy_replies,
    decisions,
    expect,
    attachments = [],
    ...fields
  } = testCase;
  const invocation: Invocation = {
    invocation_id: randomUUID(),
    correlation_id: "test",
    causation_id: null,
    execution_pattern: stage.registry.agents.get(fields.agent_id)?.execution_pattern ?? "iterative",
    ...fields,
  };
  for (const [index, file] of attachments.entries()) {
    try {
      invocation.attachments = [...(invocation.attachments ?? []), await readAttachmentFile(file)];
    } catch (error) {
      return [{ path: ["attachments", index], message: messageOf(error) }];
    }
  }
  const script = new CaseScript(testCase);
  try {
    // A tenant of its own keeps a case's memories and window counts from the next one.
    const performance = await stage.perform(`test-${invocation.invocation_id}`, invocation, script);
    if (performance.offScript !== undefined)
      return [...script.mismatches, { path: [], message: performance.offScript }];
    return [...script.mismatches, ...unmetExpectations(expect, performance), ...script.unused()];
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.code === expect.problem) return script.unused();
    return [{ path: [], message: `the invocation is refused (${error.code}): ${error.message}` }];
  }
}

export async function runCase(stage: Stage, testCase: LocatedCase): Promise<CaseResult> {
  const errors = (await mismatchesOf(stage, testCase)).map(({ path, message }) => ({
    at: testCase.at(...path),
    message: `${pathText(path)} ${message}`.trim(),
  }));
  const { name, agent_id } = testCase;
  return { name, agent_id, at: testCase.at(), passed: errors.length === 0, faults: errors };
}
