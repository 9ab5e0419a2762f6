/**
 * A slot can be justified if its distance from the finalized slot is at most 5, a perfect square,
 * or of the form k(k + 1).
 */
export function isJustifiable(slot: number, finalizedSlot: number): boolean {
  const distance = slot - finalizedSlot;
  if (distance <= 5) return distance >= 0;
  const root = Math.floor(Math.sqrt(distance));
  return distance === root * root || distance === root * (root + 1);
}
