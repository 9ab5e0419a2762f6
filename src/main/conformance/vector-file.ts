import { createScanner } from "jsonc-parser";
import { z } from "zod";

const vectorFile = z.record(z.string(), z.unknown());
const labelled = z.object({ _info: z.object({ fixtureFormat: z.string() }) });

/** Vectors lie in `consensus/`; the release also holds keys, indexes and macOS's `._` files. */
export function isVectorFile(path: string): boolean {
  return /(^|\/)consensus\/([^./][^/]*\/)*[^./][^/]*\.json$/.test(path);
}

/** `JSON.parse` would round them, and shows a reviver their digits only from Node 21 on. */
function quoteLargeIntegers(json: string): string {
  const scanner = createScanner(json, true);
  let quoted = "";
  let copied = 0;
  while (scanner.getPosition() < json.length) {
    scanner.scan();
    const token = json.slice(scanner.getTokenOffset(), scanner.getPosition());
    if (!/^\d+$/.test(token) || Number.isSafeInteger(Number(token))) continue;
    quoted += `${json.slice(copied, scanner.getTokenOffset())}"${token}"`;
    copied = scanner.getPosition();
  }
  return quoted + json.slice(copied);
}

/** A file's vectors by test id. Integers from 2^53 up are strings of digits, and so stay exact. */
export function parseVectorFile(bytes: Buffer): [id: string, vector: unknown][] {
  return Object.entries(vectorFile.parse(JSON.parse(quoteLargeIntegers(bytes.toString("utf8")))));
}

export function formatOf(vector: unknown): string {
  return labelled.parse(vector)._info.fixtureFormat;
}
