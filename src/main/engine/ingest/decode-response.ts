import { asBuffer, type BlockRef, type Root } from "../../../shared/bytes.js";
import { MIB } from "../../../shared/constants.js";
import { present } from "../../../shared/errors.js";
import { identifyBlocks } from "../../../shared/merkle/block-roots.js";
import { asDirectSource, type ByteSource } from "../../../shared/wire/byte-source.js";
import { payloadOf } from "../../../shared/wire/chunks.js";
import { BufferPool } from "../pool/buffer-pool.js";
import { ResponseReader } from "./response-reader.js";

/** These calls belong to no database, and so cannot use the pool of one. */
const buffers = new BufferPool();

/**
 * The SSZ of each block in a BlocksByRoot or BlocksByRange response, as soon as it is whole. After
 * the blocks before it, a fault throws `DECODE_ERROR`, and an error chunk the peer's own code.
 */
export async function* decodeResponse(source: ByteSource): AsyncIterable<Uint8Array> {
  const reader = new ResponseReader(asDirectSource(source), {
    bufferBytes: MIB,
    take: (minBytes) => buffers.take(minBytes),
    cutShortCode: "DECODE_ERROR",
  });
  try {
    for (let chunks = await reader.read(); chunks.length > 0; chunks = await reader.read())
      for (const chunk of chunks) yield payloadOf(chunk.buffer.bytes, chunk);
  } finally {
    reader.close();
  }
}

/**
 * The slot, the root and the parent of a `SignedBlock`, to tell whether it is the block that was
 * asked for and which to ask for next. Throws `DECODE_ERROR`, and checks nothing else.
 */
export function identifyBlock(ssz: Uint8Array): BlockRef & { readonly parentRoot: Root } {
  const [block] = identifyBlocks([asBuffer(ssz)]);
  return present(block, "the block");
}
