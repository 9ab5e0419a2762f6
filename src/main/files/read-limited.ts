import { createReadStream } from "node:fs";
import { copyOf } from "../../shared/bytes.js";
import { type ErrorCode, hasCode, VerityError } from "../../shared/errors.js";
import { reasonOf } from "./describe-file-error.js";

/** All of a stream, or a refusal as soon as it passes `limitBytes`. */
export async function readLimited(
  source: AsyncIterable<Uint8Array>,
  limitBytes: number,
  what: string,
): Promise<Buffer> {
  const pieces: Uint8Array[] = [];
  let sizeBytes = 0;
  for await (const piece of source) {
    sizeBytes += piece.length;
    if (sizeBytes > limitBytes)
      throw new VerityError("LIMIT_EXCEEDED", `${what} is over the limit of ${limitBytes} bytes`);
    // A source may use its buffer again.
    pieces.push(copyOf(piece));
  }
  return Buffer.concat(pieces);
}

export function readFileLimited(
  path: string,
  limitBytes: number,
  unreadable: ErrorCode,
): Promise<Buffer> {
  return readLimited(createReadStream(path), limitBytes, path).catch((error: unknown) => {
    if (hasCode(error, "ENOENT")) throw new VerityError("NOT_FOUND", `${path} does not exist`);
    if (error instanceof VerityError) throw error;
    throw new VerityError(unreadable, `cannot read ${path}: ${reasonOf(error)}`, { cause: error });
  });
}
