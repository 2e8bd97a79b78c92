import { z } from "zod";

const MAX_REASON_LENGTH = 2000;
const time = z.iso.datetime();

export const stopRequestSchema = z
  .strictObject({
    tool: z.string().min(1).nullish().describe("Only calls of this tool."),
    agent_id: z.string().min(1).nullish().describe("Only this agent, anywhere in the chain of delegation."),
    reason: z.string().trim().min(1).max(MAX_REASON_LENGTH),
  })
  .meta({ id: "StopRequest" });
export type StopRequest = z.infer<typeof stopRequestSchema>;

export const stopSchema = z
  .object({
    stop_id: z.string(),
    tool: z.string().nullable(),
    agent_id: z.string().nullable(),
    reason: z.string(),
    created_at: time,
    created_by: z.string().nullable().describe("The name of the key that made it."),
    lifted_at: time.nullable(),
    lifted_by: z.string().nullable(),
  })
  .meta({ id: "Stop" });
export type StopRecord = z.infer<typeof stopSchema>;

/** What a run needs to know of a stop that is in force. */
export type Stop = Pick<StopRecord, "stop_id" | "tool" | "agent_id" | "reason">;
