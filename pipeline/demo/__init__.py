"""The demo's videos, which are rendered rather than downloaded."""
