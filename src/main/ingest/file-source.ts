import { type FileHandle, open } from "node:fs/promises";
import { ignore } from "../../shared/async.js";
import { type DirectSource, withPieces } from "../../shared/byte-source.js";
import { MIB } from "../../shared/constants.js";

/**
 * A file's bytes, which `importResponse` reads straight into shared memory. It can also be
 * iterated, and then a piece is valid only until the next is asked for.
 */
export function readResponseFile(path: string): AsyncGenerator<Uint8Array> & DirectSource {
  let file: Promise<FileHandle> | undefined;
  const source: DirectSource = {
    async readInto(target) {
      file ??= open(path);
      return (await (await file).read(target, 0, target.length, null)).bytesRead;
    },
    // A file that was only read loses nothing if closing it fails.
    close: () => void file?.then((opened) => opened.close()).catch(ignore),
  };
  return withPieces(source, () => Buffer.allocUnsafeSlow(MIB));
}
