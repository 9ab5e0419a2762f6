import { fstatSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { ignore } from "../../shared/async/promises.js";
import { hasCode } from "../../shared/errors.js";
import { outputError } from "../../shared/files/write-output-file.js";

const DESCRIPTOR = 1;

let printed: Promise<void> = Promise.resolve();
let failure: unknown;
let carriesData = false;

/** Whether an `OUTPUT_FAILED` means only that a reader, such as `head`, has seen enough. */
export const isClosedPipe = (error: unknown): boolean =>
  hasCode(error, "OUTPUT_FAILED") && hasCode((error as Error).cause, "EPIPE");

async function write(piece: string | Uint8Array): Promise<void> {
  const { stdout } = process;
  try {
    // Node's stream takes a short write to a file, as on a disk that fills up, for a whole one.
    if (fstatSync(DESCRIPTOR).isFile()) writeFileSync(DESCRIPTOR, piece);
    else await promisify<string | Uint8Array>(stdout.write).call(stdout, piece);
  } catch (error) {
    failure ??= outputError("standard output", error);
    throw failure;
  }
}

/** Writes a piece of a command's data, and throws if it was not taken. */
export function writeData(piece: string | Uint8Array): Promise<void> {
  carriesData = true;
  return write(piece);
}

/** Writes a report. `flush` throws if the write failed. */
export function print(text: string): void {
  const written = write(text).catch(ignore);
  printed = printed.then(() => written);
}

/** Waits for the reports, and throws if one was lost to anything but a closed pipe. */
export async function flush(): Promise<void> {
  await printed;
  if (failure && !isClosedPipe(failure)) throw failure;
}

/** False once a report there would be lost, or would spoil the data before it. */
export const canPrintReports = (): boolean => !carriesData && !failure;
