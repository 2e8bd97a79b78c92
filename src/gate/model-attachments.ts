import { attachmentsIn } from "../contract/attachments.ts";
import type { WireMessage } from "../contract/chat.ts";
import { RunFailure } from "../contract/errors.ts";
import { quote } from "../contract/wording.ts";
import type { AttachmentData } from "../models/attachment-parts.ts";
import { readAttachment } from "../store/inputs.ts";
import type { GovernedRun } from "./governed-run.ts";

/** Each attachment is read once in a stretch of a run, however many calls and agents send it. */
const loadedByRun = new WeakMap<GovernedRun, Map<string, Promise<string | undefined>>>();

/** Reads the attachments that the messages name. State can name any id, so only those that the run holds are found. */
export async function loadAttachments(run: GovernedRun, messages: readonly WireMessage[]): Promise<AttachmentData> {
  const loaded = loadedByRun.get(run) ?? new Map<string, Promise<string | undefined>>();
  loadedByRun.set(run, loaded);
  const read = async (id: string) =>
    (await readAttachment(run.services.store, run.recorder.run.id, id))?.toString("base64");
  const data = new Map<string, string>();
  for (const { id } of messages.flatMap(attachmentsIn)) {
    if (!loaded.has(id)) loaded.set(id, read(id));
    const base64 = await loaded.get(id);
    if (base64 === undefined) {
      const message = `A message names the attachment ${quote(String(id))}, which this run does not hold.`;
      throw new RunFailure("graph_error", message);
    }
    data.set(id, base64);
  }
  return data;
}
