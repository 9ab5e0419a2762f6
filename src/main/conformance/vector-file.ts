import { JSONParse } from "json-with-bigint";
import { z } from "zod";

const vectorFile = z.record(z.string(), z.unknown());
const labelled = z.object({ _info: z.object({ fixtureFormat: z.string() }) });

/** Vectors lie in `consensus/`; the release also holds keys, indexes and macOS's `._` files. */
export function isVectorFile(path: string): boolean {
  return /(^|\/)consensus\/([^./][^/]*\/)*[^./][^/]*\.json$/.test(path);
}

/** A file's vectors by test id. Integers above 2^53 become bigints, and so stay exact. */
export function parseVectorFile(bytes: Buffer): [id: string, vector: unknown][] {
  return Object.entries(vectorFile.parse(JSONParse(bytes.toString("utf8"))));
}

export function formatOf(vector: unknown): string {
  return labelled.parse(vector)._info.fixtureFormat;
}
