"""Fuzzes a healthy agent of each framework."""
