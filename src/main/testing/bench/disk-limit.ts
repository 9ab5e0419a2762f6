import { randomFillSync } from "node:crypto";
import { open } from "node:fs/promises";
import { closeOnFailure, forEachAhead } from "../../../shared/async/promises.js";
import { MIB } from "../../../shared/constants.js";
import { type PageFile, pageFile } from "../../../shared/files/direct-io.js";
import { allocateAligned, pageEnd } from "../../../shared/threads/shared-memory.js";
import { timed } from "./race.js";

// What the disk does with the same bytes when nothing is decoded, checked or indexed.

const WRITE_BYTES = 8 * MIB;
/** As many as the engine has under way. */
const WRITES_AHEAD = 2;

let memory: Buffer | undefined;

/** Random, since some file systems compress. */
function pagesOfSize(sizeBytes: number): Buffer {
  memory ??= randomFillSync(allocateAligned(WRITE_BYTES));
  return memory.subarray(0, pageEnd(sizeBytes));
}

async function withNewFile<T>(path: string, use: (file: PageFile) => Promise<T>): Promise<T> {
  const buffered = await open(path, "wx");
  const file = await closeOnFailure(
    buffered,
    pageFile(buffered, (flags) => open(path, flags)),
  );
  return use(file).finally(() => file.close());
}

/** The time to write so many bytes to a plain file with direct I/O, and to sync it once. */
export function timePlainFile(path: string, sizeBytes: number): Promise<number> {
  const pages = pagesOfSize(WRITE_BYTES);
  const starts = Array.from(
    { length: Math.ceil(sizeBytes / WRITE_BYTES) },
    (_, at) => at * WRITE_BYTES,
  );
  return withNewFile(path, (file) =>
    timed(async () => {
      await forEachAhead(starts, WRITES_AHEAD, (at) =>
        file.write(at, [pages.subarray(0, pageEnd(sizeBytes - at))]),
      );
      await file.sync();
    }),
  );
}

/** The time to append each of these sizes to a plain file, and to sync it. */
export function timeAppends(path: string, sizes: readonly number[]): Promise<number[]> {
  return withNewFile(path, async (file) => {
    const times: number[] = [];
    let at = 0;
    for (const pages of sizes.map(pagesOfSize)) {
      times.push(await timed(() => file.write(at, [pages]).then(() => file.sync())));
      at += pages.length;
    }
    return times;
  });
}
