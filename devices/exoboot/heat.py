"""The winding's temperature, which no sensor measures: two nodes, with opensourceleg's values."""

WINDING_J_PER_K, CASE_J_PER_K = 16.3, 512
WINDING_TO_CASE_K_PER_W, CASE_TO_AIR_K_PER_W = 1.07, 1.94
RESISTANCE_OHM, RESISTANCE_AT_C = 0.376, 65
COPPER_PER_K = 0.00393
AIR_C = 25.0


class Heat:
    def __init__(self) -> None:
        self.winding_c = self.case_c = AIR_C

    def update(self, seconds: float, current_a: float, measured_case_c: float = AIR_C) -> None:
        # The hotter of model and sensor, so that a sensor stuck on "cool" hides nothing.
        self.case_c = max(self.case_c, measured_case_c)
        self.winding_c = max(self.winding_c, self.case_c)
        resistance = RESISTANCE_OHM * (1 + COPPER_PER_K * (self.winding_c - RESISTANCE_AT_C))
        to_case = (self.winding_c - self.case_c) / WINDING_TO_CASE_K_PER_W
        to_air = (self.case_c - AIR_C) / CASE_TO_AIR_K_PER_W
        self.winding_c += seconds * (current_a**2 * resistance - to_case) / WINDING_J_PER_K
        self.case_c += seconds * (to_case - to_air) / CASE_J_PER_K
