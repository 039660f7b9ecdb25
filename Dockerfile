FROM python:3.12-slim

COPY pyproject.toml constraints.txt README.md /source/
COPY engine /source/engine
COPY workers /source/workers
COPY service /source/service
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --create-home --uid 10001 twolocus

USER twolocus
WORKDIR /home/twolocus
# Kernels suit the processor that builds the image. On another kind, workers compile them again as they start.
RUN twolocus compile

EXPOSE 8000
ENTRYPOINT ["twolocus"]
CMD ["api", "--host", "0.0.0.0"]
