export const EXIT = {
  ok: 0,
  /** A run or a check failed, or a setting or file is at fault. */
  failed: 1,
  usage: 2,
  /** The service could not be reached, or turned the request away. */
  service: 3,
  /** There is no answer yet: a run has not ended, or could not be replayed. */
  open: 4,
} as const;
export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** The command line is at fault. */
export class UsageError extends Error {}
