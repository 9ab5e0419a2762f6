import {
  BitArray,
  BitListType,
  ByteListType,
  ByteVectorType,
  ContainerType,
  ListCompositeType,
  type Type,
} from "@chainsafe/ssz";
import { z } from "zod";
import { fromHex } from "../../../shared/bytes.js";

// How vectors spell SSZ values: camel-case fields, hex bytes, and each list inside `{ data }`.

export const hexBytes = z
  .string()
  .refine((text) => text.startsWith("0x") && text.length % 2 === 0, "expected 0x and whole bytes")
  .refine((text) => !/[^0-9a-f]/i.test(text.slice(2)), "expected hex digits")
  .transform(fromHex);

export const uint64 = z
  .union([z.int(), z.string().regex(/^\d{1,20}$/)])
  .transform((value) => BigInt(value))
  .pipe(z.uint64());

const listOf = (data: z.ZodType): z.ZodType => z.object({ data }).transform((list) => list.data);

function schemaOf(type: Type<unknown>): z.ZodType {
  if (type instanceof ContainerType) {
    const fields = Object.entries<Type<unknown>>(type.fields);
    return z.object(Object.fromEntries(fields.map(([name, field]) => [name, schemaOf(field)])));
  }
  if (type instanceof ListCompositeType) return listOf(z.array(schemaOf(type.elementType)));
  if (type instanceof BitListType)
    return listOf(z.array(z.boolean()).transform((bits) => BitArray.fromBoolArray(bits)));
  if (type instanceof ByteListType) return listOf(hexBytes);
  if (type instanceof ByteVectorType) {
    const { lengthBytes } = type;
    return hexBytes.refine(({ length }) => length === lengthBytes, `expected ${lengthBytes} bytes`);
  }
  return uint64;
}

/** Reads a value of one of the protocol's containers from a vector's JSON. */
export function jsonOf<Value>(type: Type<Value>): z.ZodType<Value> {
  return schemaOf(type as Type<unknown>) as z.ZodType<Value>;
}
