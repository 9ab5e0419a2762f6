import { createReadStream } from "node:fs";
import { getSystemErrorMap } from "node:util";
import { copyOf } from "../bytes.js";
import { type ErrorCode, hasCode, messageOf, VerityError } from "../errors.js";

/** Why a file operation failed, without the code, the call and the path that Node's message adds. */
export function reasonOf(error: unknown): string {
  if (hasCode(error, "EISDIR")) return "it is a folder, not a file";
  if (hasCode(error, "ENOTDIR")) return "a part of the path is a file, not a folder";
  const { errno = 0 } = error as NodeJS.ErrnoException;
  return getSystemErrorMap().get(errno)?.[1] ?? messageOf(error);
}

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

export async function readJsonFile(
  path: string,
  limitBytes: number,
  invalid: ErrorCode,
): Promise<unknown> {
  const bytes = await readFileLimited(path, limitBytes, invalid);
  if (bytes.includes(0))
    throw new VerityError(
      invalid,
      `${path} is not JSON in UTF-8; if it is UTF-16, save it as UTF-8`,
    );
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch (error) {
    // The rest of the parser's message quotes the file, which may be one of secret keys.
    const where = / at position \d+/.exec(messageOf(error))?.[0] ?? "";
    throw new VerityError(
      invalid,
      `${path} is not JSON in UTF-8: it is malformed or cut short${where}`,
    );
  }
}
