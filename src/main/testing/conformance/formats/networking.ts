import { z } from "zod";
import { decodeError } from "../../../../shared/errors.js";
import {
  decodeRequest,
  decodeResponse,
  encodeChunk,
  encodeRequest,
} from "../../../../shared/wire/chunks.js";
import {
  encodeFrames,
  FRAME_HEADER_BYTES,
  frameContentSize,
  frameSize,
} from "../../../../shared/wire/frames.js";
import { decodeGossip, encodeGossip } from "../../../../shared/wire/snappy.js";
import { encodeVarint, readVarint } from "../../../../shared/wire/varint.js";
import { expectBytes, expectEqual, expectRejection, type Verdict } from "../assertions.js";
import { hexBytes, uint64 } from "../json-values.js";

function decodeVarint(bytes: Buffer): { value: bigint; end: number } {
  const varint = readVarint(bytes, 0);
  if (!varint) throw decodeError("the varint is cut short");
  return varint;
}

/** The engine reads only length-prefixed frames, so the length is computed and prepended. */
function decodeBareFrames(frames: Buffer): Buffer {
  let length = 0;
  for (let at = 0, size = 0; at + FRAME_HEADER_BYTES <= frames.length; at += size) {
    size = frameSize(frames, at, at === 0);
    if (at + size <= frames.length) length += frameContentSize(frames, at, size);
  }
  return decodeRequest(Buffer.concat([encodeVarint(length), frames]));
}

function decodeOneChunk(bytes: Buffer): void {
  if ([...decodeResponse(bytes)].length === 0) throw decodeError("there is no chunk");
}

const DECODERS = new Map<string, (bytes: Buffer) => unknown>([
  ["varint", decodeVarint],
  ["snappy_block", decodeGossip],
  ["snappy_frame", decodeBareFrames],
  ["reqresp_request", decodeRequest],
  ["reqresp_response", decodeOneChunk],
]);

const chunk = z
  .object({ responseCode: z.int(), sszData: hexBytes })
  .transform(({ responseCode, sszData }) => ({ code: responseCode, payload: sszData }));

const bytesAt = (json: unknown, field: string): Buffer =>
  z.object({ [field]: hexBytes }).parse(json)[field] as Buffer;

/** Two Snappy encoders need not agree, so the vector's bytes and ours must both decode alike. */
function expectBothDecode(
  decode: (bytes: Buffer) => Uint8Array,
  encode: (data: Buffer) => Uint8Array,
  data: Buffer,
  theirs: Buffer,
): void {
  expectBytes("the vector's encoding, decoded,", decode(theirs), data);
  expectBytes("our encoding, decoded,", decode(Buffer.from(encode(data))), data);
}

function expectChunks(chunks: z.output<typeof chunk>[], theirs: Buffer): void {
  const ours = Buffer.concat(chunks.map(({ code, payload }) => encodeChunk(code, payload)));
  expectEqual("the vector's response, decoded,", [...decodeResponse(theirs)], chunks);
  expectEqual("our response, decoded,", [...decodeResponse(ours)], chunks);
}

const ROUND_TRIPS = new Map<string, (codec: unknown, output: unknown) => void>(
  Object.entries({
    varint(codec: unknown, output: unknown): void {
      const { value } = z.object({ value: uint64 }).parse(codec);
      const encoded = bytesAt(output, "encoded");
      expectBytes("the encoding", encodeVarint(value), encoded);
      expectEqual("the decoded varint", decodeVarint(encoded), { value, end: encoded.length });
    },
    snappy_block(codec: unknown, output: unknown): void {
      const data = bytesAt(codec, "data");
      expectBothDecode(decodeGossip, encodeGossip, data, bytesAt(output, "compressed"));
    },
    snappy_frame(codec: unknown, output: unknown): void {
      const encode = (data: Buffer): Buffer => encodeFrames(new Uint8Array(), data);
      expectBothDecode(decodeBareFrames, encode, bytesAt(codec, "data"), bytesAt(output, "framed"));
    },
    reqresp_request(codec: unknown, output: unknown): void {
      const data = bytesAt(codec, "sszData");
      expectBothDecode(decodeRequest, encodeRequest, data, bytesAt(output, "encoded"));
    },
    reqresp_response(codec: unknown, output: unknown): void {
      expectChunks([chunk.parse(codec)], bytesAt(output, "encoded"));
    },
    reqresp_response_stream(codec: unknown, output: unknown): void {
      const { chunks } = z.object({ chunks: z.array(chunk) }).parse(codec);
      expectChunks(chunks, bytesAt(output, "encoded"));
    },
  }),
);

const codecVector = z.object({
  codec: z.looseObject({ kind: z.string(), decoder: z.string().default("") }),
  output: z.unknown().optional(),
  rejectionReason: z.string().nullish(),
});

const NOT_OURS: Verdict = { skipped: "the codec belongs to the node's networking" };

export async function checkNetworkingCodec(vector: unknown): Promise<Verdict> {
  const { codec, output, rejectionReason } = codecVector.parse(vector);
  if (codec.kind === "decode_failure") {
    const decode = DECODERS.get(codec.decoder);
    if (!decode) return NOT_OURS;
    const bytes = bytesAt(codec, "rawBytes");
    await expectRejection(rejectionReason ?? "DECODE_ERROR", () => decode(bytes));
    return "passed";
  }
  const roundTrip = ROUND_TRIPS.get(codec.kind);
  if (!roundTrip) return NOT_OURS;
  roundTrip(codec, output);
  return "passed";
}
