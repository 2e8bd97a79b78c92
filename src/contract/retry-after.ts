/** The wait that a `Retry-After` header asks for, as seconds or as a date. It is 0 if there is none, or it cannot be read. */
export function retryAfterMs(header: string | string[] | null | undefined): number {
  const text = ([header].flat()[0] ?? "").trim();
  const waitMs = /^\d+(\.\d+)?$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return Math.max(waitMs || 0, 0);
}
