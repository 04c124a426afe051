"""Running on one machine: the embedded servers, a standby worker, the doctor and the drill."""
