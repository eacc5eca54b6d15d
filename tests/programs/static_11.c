/* CUDA 11's static runtime is not packaged, but nvJPEG 11 has it linked in. This has that
 * library encode a small image from a pointer that leads nowhere, and checks no return code. */
#include <stddef.h>

struct image { void *planes[4]; size_t pitches[4]; };
int nvjpegCreateSimple(void **);
int nvjpegEncoderStateCreate(void *, void **, void *);
int nvjpegEncoderParamsCreate(void *, void **, void *);
int nvjpegEncoderParamsSetSamplingFactors(void *, int, void *);
int nvjpegEncodeImage(void *, void *, void *, const struct image *, int, int, int, void *);
int nvjpegEncodeRetrieveBitstream(void *, void *, unsigned char *, size_t *, void *);

int main(void)
{
    enum { INTERLEAVED_RGB = 5 };
    struct image image = {{(void *)256}, {48}};
    void *library, *state, *parameters;
    size_t length;
    nvjpegCreateSimple(&library);
    nvjpegEncoderStateCreate(library, &state, NULL);
    nvjpegEncoderParamsCreate(library, &parameters, NULL);
    nvjpegEncoderParamsSetSamplingFactors(parameters, 0, NULL);
    nvjpegEncodeImage(library, state, parameters, &image, INTERLEAVED_RGB, 16, 16, NULL);
    nvjpegEncodeRetrieveBitstream(library, state, NULL, &length, NULL);
    return 0;
}
