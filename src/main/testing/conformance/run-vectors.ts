import { createScanner } from "jsonc-parser";
import { ZodError, z } from "zod";
import { MIB } from "../../../shared/constants.js";
import { messageOf, VerityError } from "../../../shared/errors.js";
import type { VectorCheck } from "./assertions.js";
import { checkApiEndpoint } from "./formats/api-endpoint.js";
import { checkForkChoice } from "./formats/fork-choice.js";
import { checkNetworkingCodec } from "./formats/networking.js";
import { checkSlotClock } from "./formats/slot-clock.js";
import { checkSsz } from "./formats/ssz.js";
import { checkJustifiability, checkStateTransition } from "./formats/state-transition.js";
import { checkSync } from "./formats/sync.js";
import { type ConformanceReport, type Outcome, ReportBuilder } from "./report.js";
import { MAX_ENTRY_BYTES, readTarball, type TarballEntry } from "./tarball.js";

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

const CHECKS = new Map<string, VectorCheck>([
  ["api_endpoint_test", checkApiEndpoint],
  ["fork_choice_test", checkForkChoice],
  ["justifiability_test", checkJustifiability],
  ["networking_codec_test", checkNetworkingCodec],
  ["slot_clock_test", checkSlotClock],
  ["ssz_test", checkSsz],
  ["state_transition_test", checkStateTransition],
  ["sync_test", checkSync],
]);

const UNKNOWN_FORMAT = "unknown";

function failureOf(error: unknown): Outcome {
  const issue = error instanceof ZodError ? error.issues[0] : undefined;
  if (!issue) return { failed: messageOf(error) };
  return { failed: `malformed vector: ${[issue.path.join("."), issue.message].join(" ").trim()}` };
}

/** Whatever goes wrong in a vector is that vector's failure alone. */
export async function runVector(vector: unknown): Promise<{ format: string; outcome: Outcome }> {
  let format = UNKNOWN_FORMAT;
  try {
    format = formatOf(vector);
    const check = CHECKS.get(format);
    if (!check)
      return { format, outcome: { skipped: "the format tests nothing that the engine does" } };
    return { format, outcome: await check(vector) };
  } catch (error) {
    return { format, outcome: failureOf(error) };
  }
}

async function runFile({ path, bytes }: TarballEntry, report: ReportBuilder): Promise<void> {
  let vectors: [string, unknown][];
  try {
    if (!bytes) throw new Error(`the file is larger than ${MAX_ENTRY_BYTES / MIB} MiB`);
    vectors = parseVectorFile(bytes);
  } catch (error) {
    report.add({ format: UNKNOWN_FORMAT, file: path, id: path }, failureOf(error));
    return;
  }
  for (const [id, vector] of vectors) {
    const { format, outcome } = await runVector(vector);
    report.add({ format, file: path, id }, outcome);
  }
}

/** Runs every vector of a leanSpec fixture tarball, a file at a time. */
export async function runConformance(tarball: string): Promise<ConformanceReport> {
  const builder = new ReportBuilder();
  for await (const entry of readTarball(tarball, isVectorFile)) await runFile(entry, builder);
  const report = builder.report();
  if (report.passed + report.failed + report.skipped > 0) return report;
  throw new VerityError("NOT_FOUND", `${tarball} holds no vectors under fixtures/consensus/`);
}
