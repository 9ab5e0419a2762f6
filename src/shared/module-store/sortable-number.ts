import { storeError } from "./host-error.js";

const UINT64_DIGITS = 20;

/**
 * A whole number for use in a key, padded with zeros so that keys sort as their numbers do. The
 * default of 20 digits fits any uint64, and 6 fit any block's slot. One that does not fit throws.
 */
export function sortableNumber(value: number | bigint, digits: number = UINT64_DIGITS): string {
  const isExact = typeof value === "bigint" || Number.isSafeInteger(value);
  if (isExact && value >= 0 && String(value).length <= digits)
    return String(value).padStart(digits, "0");
  throw storeError(
    "invalidKey",
    `${String(value)} is not an exact whole number of up to ${digits} digits`,
  );
}
