"""Five published experiments, written as uses of the public interface."""
