// A chunk may take far more or far fewer bytes on the wire than its block does in a slab.
import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { encodeChunk } from "../../../src/shared/wire/chunks.js";
import { encodeFrames, IDENTIFIER_FRAME } from "../../../src/shared/wire/frames.js";
import { chunkPrefix, smallChain } from "../../support/chains.js";
import { importAll, open } from "../../support/engine.js";
import { scratchFolder, sha256 } from "../../support/files.js";
import { altered } from "../../support/test-node.js";

const PROOF_BYTES = 500_000;
const PADDING = Buffer.concat([Buffer.of(0xfe, 0, 0, 0x18), Buffer.alloc(0x18_0000)]);

type Form = (ssz: Uint8Array) => Buffer;
const plain: Form = (ssz) => encodeChunk(0, ssz);
const packed: Form = (ssz) => encodeFrames(chunkPrefix(0, ssz.length), ssz);
const padded: Form = (ssz) =>
  encodeFrames(Buffer.concat([chunkPrefix(0, ssz.length), IDENTIFIER_FRAME, PADDING]), ssz);

test.each([2 ** 21, 2 ** 23])(
  "plain, compressed and padded chunks keep their proofs, in slabs of %i bytes",
  async (slabBytes) => {
    // The padded ones outgrow the buffer that they start in.
    const forms = [5, 1, 3, 9].flatMap((run) => [...Array<Form>(run).fill(packed), plain, padded]);
    const chain = smallChain({ slots: forms.length });
    const proofs = forms.map(() => Buffer.alloc(PROOF_BYTES, randomBytes(50)));
    const chunks = chain.blocks.map((block, at) => forms[at]!(altered(block, {}, proofs[at])));
    const tuning = { slabBytes, slabCount: 2 };
    const db = await open({ datadir: scratchFolder(), genesis: chain.genesis, tuning });
    expect((await importAll(db, [Buffer.concat(chunks)])).imported).toBe(forms.length);
    const stored = await Promise.all(chain.blocks.map(({ root }) => db.getBlock(root)));
    expect(stored.map((block) => sha256(block!.proof!))).toEqual(proofs.map(sha256));
  },
);
