import { createRequire } from "node:module";
import { setHasher } from "@chainsafe/persistent-merkle-tree";

/** hashtree ships no binary for some platforms, Intel Macs among them. */
function hasHashtree(): boolean {
  try {
    // Not by `import()`: Node 20 reports that failure as uncaught even where it is caught.
    createRequire(import.meta.url)("@chainsafe/hashtree");
    return true;
  } catch {
    return false;
  }
}

const { hasher } = hasHashtree()
  ? await import("@chainsafe/persistent-merkle-tree/hasher/hashtree")
  : await import("@chainsafe/persistent-merkle-tree/hasher/as-sha256");

// Each thread has its own copy of the SSZ library, whose default hasher is pure JavaScript.
setHasher(hasher);

/** Hashes each 64 bytes of `input` into 32 bytes of `output`. */
export const hashPairs: (input: Uint8Array, output: Uint8Array) => void = hasher.hashInto;
