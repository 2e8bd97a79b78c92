import type { AttachmentDetail } from "../../contract/attachments.ts";
import { readAttachment } from "../../store/inputs.ts";
import { type RunRow, readRun } from "../../store/run-rows.ts";
import { notFound, requireContent } from "../access.ts";
import { readLedger } from "../open.ts";
import type { Runtime } from "../runtime.ts";

/** One of the run's own attachments, or one of an earlier turn's or an original's that it has inherited. */
export async function getAttachment(runtime: Runtime, run: RunRow, id: string): Promise<AttachmentDetail> {
  const content = await readAttachment(runtime.store, requireContent(run).id, id);
  for (let bringer = run; content && !bringer.erased_at; ) {
    const { attachments = [], earlier_attachments = [] } = (await readLedger(runtime, bringer)).plan;
    const info = [...attachments, ...earlier_attachments].find((one) => one.id === id.toLowerCase());
    if (info) return { ...info, data: content.toString("base64") };
    if (bringer.parent_id === null) break;
    bringer = await readRun(runtime.store, bringer.parent_id);
  }
  throw notFound("attachment", id);
}
