import { expect, test } from "vitest";
import { StringHashMap } from "../../src/main/backend/string-hash-map.js";
import { Random } from "../../src/main/generate/random.js";

test("a key map acts as a Map does, while it grows and while keys come and go", () => {
  const random = new Random("key map");
  const map = new StringHashMap<number>();
  const model = new Map<string, number>();
  for (let step = 0; step < 5000; step++) {
    const key = String(random.integer(0, 50) + (step >> 2));
    const value = random.fraction() < 0.6 ? step : undefined;
    expect(map.replace(key, value)).toBe(model.get(key));
    if (value === undefined) model.delete(key);
    else model.set(key, value);
  }
  expect(map.keys().sort()).toEqual([...model.keys()].sort());
  for (let key = 0; key < 1400; key++) expect(map.get(String(key))).toBe(model.get(String(key)));
});
