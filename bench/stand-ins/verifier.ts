// A stand-in that costs what a verifier costs, and verifies nothing.
import type { Verifier } from "../../src/index.js";
import { burn } from "./burn.js";

const steps = Number(new URL(import.meta.url).searchParams.get("steps"));

export const verify: Verifier = () => Number.isInteger(burn(steps));
