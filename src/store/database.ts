export interface Queryable {
  /**
   * Parameters are strings, numbers, booleans, null, Dates, Buffers (`bytea`) and arrays of strings.
   * In rows `bytea` is a Buffer, `timestamptz` a Date, `bigint` a number, and `json` and `jsonb` are parsed.
   */
  query<Row = Record<string, unknown>>(sql: string, parameters?: readonly unknown[]): Promise<Row[]>;
}

export interface Database extends Queryable {
  /** No flood of reads can use up these connections, so the commits of a live replica's runs never wait for one. */
  reserved?: Queryable;
  /** This has one connection of its own, which is replaced well within `REPLICA_TIMEOUT_MS` if it goes silent. */
  heartbeat?: Queryable;
  /** Use transactions for rare work only: a replica that freezes inside one holds its locks until the server times it out. */
  transaction<Result>(work: (transaction: Queryable) => Promise<Result>): Promise<Result>;
  close(): Promise<void>;
}

/** The server could not be reached, went away or cannot write. A write that got this may have been committed all the same. */
export class DatabaseUnavailable extends Error {
  override readonly name = "DatabaseUnavailable";
}

/** A lost connection, a shutdown, a time-out, a read-only standby, a want of disk, memory or connections, or an I/O error. */
export function isOutageState(sqlState: unknown): boolean {
  return /^(08(?!P01)|57P|25P03|25006|53|58030)/.test(String(sqlState));
}
