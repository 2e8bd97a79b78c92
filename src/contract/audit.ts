import { chainHash, chainStart, eventDigest } from "./chain.ts";
import type { Audit, AuditExport } from "./records.ts";

/** Recomputes a run's chain. It needs nothing but the export, so it works away from the database. */
export function verifyAudit({ run_id, head, erased, events }: AuditExport): Audit {
  let hash = chainStart(run_id);
  for (const [index, event] of events.entries()) {
    const { content } = event;
    hash = chainHash(hash, event);
    const isWhole = content
      ? eventDigest(content.salt, event, JSON.stringify(content.data), content.hidden) === event.digest
      : erased;
    if (event.seq !== index + 1 || !isWhole || event.hash !== hash)
      return { valid: false, head, first_bad_seq: index + 1 };
  }
  return hash === head ? { valid: true, head } : { valid: false, head, first_bad_seq: events.length + 1 };
}
