import { z } from "zod";
import { jsonSchema } from "./json.ts";

export const CALLBACKS_PATH = "/v1/callbacks";
/** Every address's token begins with this and goes on in hex, so that it can be masked without being known. */
export const CALLBACK_TOKEN_PREFIX = "sxcb_";

export const CALLBACK_STATUSES = ["succeeded", "failed"] as const;

export const callbackSchema = z
  .object({
    status: z.enum(CALLBACK_STATUSES).describe("`failed` says that the call took no effect."),
    result: jsonSchema.optional().describe("What the model reads: text as it is, and anything else as JSON."),
  })
  .meta({ id: "Callback" });
/** What a tool sends to its `Callback-Url`. */
export type Callback = z.infer<typeof callbackSchema>;

export const callbackAnswerSchema = z.object({ status: z.literal("received"), warnings: z.array(z.string()) });
export type CallbackAnswer = z.infer<typeof callbackAnswerSchema>;
