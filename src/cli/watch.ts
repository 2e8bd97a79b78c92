import type { Client } from "../client/client.ts";
import type { Envelope } from "../contract/envelope.ts";
import { progressOf } from "./describe.ts";
import { oneLine, type Terminal } from "./terminal.ts";

/** Shows a run's progress from the event after `after`, until the run ends or pauses for approval. */
export async function watch(
  terminal: Terminal,
  client: Client,
  id: string,
  { after = 0, staysOnPause = false },
): Promise<Envelope> {
  for await (const item of client.stream(id, { after })) {
    if (item.kind !== "event") continue;
    const progress = progressOf(item.data);
    if (progress) terminal.note(`  ${oneLine(progress)}`);
    if (item.data.type !== "invocation.paused" || staysOnPause) continue;
    // The pause may be an old one, of a run that was joined.
    const envelope = await client.getInvocation(id);
    if (envelope.status === "awaiting_approval") return envelope;
  }
  return client.wait(id);
}
