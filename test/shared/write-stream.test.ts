import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Random } from "../../src/main/testing/generate/random.js";
import { MIB } from "../../src/shared/constants.js";
import { writeStream } from "../../src/shared/files/write-stream.js";
import { scratchFolder, sha256 } from "../support/files.js";

test.each([0, 1, 4096, 8 * MIB, 33 * MIB + 7])(
  "a stream of %i bytes is written exactly",
  async (size) => {
    const random = new Random(`stream ${size}`);
    const bytes = random.bytes(size);
    const reused = Buffer.alloc(9 * MIB);
    function* pieces() {
      for (let at = 0; at < size; ) {
        const count = bytes.copy(
          reused,
          0,
          at,
          Math.min(size, at + random.integer(1, reused.length)),
        );
        yield reused.subarray(0, count);
        at += count;
      }
    }
    const path = join(scratchFolder(), "file");
    await writeStream(path, pieces());
    expect(sha256(readFileSync(path))).toBe(sha256(bytes));
  },
);
