import { expect, test } from "vitest";
import { errorOfStatus } from "../../src/models/errors.ts";

test("a server's error that quotes an attachment keeps its cause, and none of the file", () => {
  const data = Buffer.alloc(600, "%PDF-1.7 a salary ?>").toString("base64");
  const message = `Invalid file_data 'data:application/pdf;base64,${data}': this model takes no files`;
  const described = errorOfStatus(400, {}, JSON.stringify({ error: { message } })).describe([]);
  expect(described).toContain("'data:application/pdf;base64,…': this model takes no files");
});
